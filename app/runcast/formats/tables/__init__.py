"""Tables as people save them: CSV, TSV, JSON, JSON Lines and workbooks."""
