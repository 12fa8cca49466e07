"""Any model as a row of a table over languages: what the word-order and impossible-language studies share."""
