"""What models read: sources of trees and their folds, typed text and its spans, tokenizers, and datasets."""
