"""Request and response models shared by the API routes and the pages."""
