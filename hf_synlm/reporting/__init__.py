"""Building blocks for reports, tables, figures and cards. Nothing here knows of any one study."""
