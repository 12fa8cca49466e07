"""The impossible-language study, after Kallini et al. (2024)."""
