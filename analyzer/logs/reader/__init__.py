"""Finds a log's few telling lines in one pass, in bounded memory."""
