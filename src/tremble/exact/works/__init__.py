"""What is known of particular rules. The rest of `tremble.exact` looks it up here, and names no rule."""
