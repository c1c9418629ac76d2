"""What follows a deploy by itself: provisioning, the import of what exists, and the first refresh."""
