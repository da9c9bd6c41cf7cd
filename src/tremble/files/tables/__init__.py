"""Reading loads, prices and payoffs from CSV files, workbooks and DataFrames."""
