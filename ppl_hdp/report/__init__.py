"""Functions of tables: plots and the HTML report."""
