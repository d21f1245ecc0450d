"""Measures what gputap and its peers cost a program. docs/performance.md gives the method."""
