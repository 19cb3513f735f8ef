"""Plans, the kernel cache and the Session."""
