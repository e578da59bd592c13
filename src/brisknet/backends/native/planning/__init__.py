"""From a network to a table of kernel calls: trace its passes, place its buffers, share its work."""
