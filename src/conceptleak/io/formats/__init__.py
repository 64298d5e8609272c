"""One reader for each file format. Each gives named fields, and knows nothing of their roles."""
