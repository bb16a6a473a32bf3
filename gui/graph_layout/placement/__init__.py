"""Where boxes, frames and edges go. No Qt."""
