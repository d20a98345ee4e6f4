"""What works on clusters from outside, as their operator would. It may import `headrace_core`, and no other service."""
