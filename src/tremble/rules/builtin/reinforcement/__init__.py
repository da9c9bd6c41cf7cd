"""Rules that shift a mixed strategy towards what paid."""
