"""`report.html`: what a curated folder holds, for a person to look at."""
