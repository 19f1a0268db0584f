"""Images of boxes, and charts. Import the module that you need: Matplotlib loads slowly."""
