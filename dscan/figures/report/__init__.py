"""`dscan report`: one page with a result's summary, pictures and best rows."""
