"""What the studies that train several models on several languages share.

Those are wordorder, impossible, languages and generalise. Start with study.py.
"""
