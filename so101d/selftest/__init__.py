"""The guided first run: it moves an arm a little, and measures what otherwise is only assumed."""
