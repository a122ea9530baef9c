"""Times this package beside its peers. See docs/performance.md."""
