"""The trie of counts that the n-gram and the windowed model share."""
