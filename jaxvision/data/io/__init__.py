"""Reading and writing files: images, videos, archives, text and tables."""
