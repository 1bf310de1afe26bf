"""The projects that `loadplan init` writes."""
