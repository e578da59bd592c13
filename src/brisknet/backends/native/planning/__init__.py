"""From a network to a table of kernel calls: trace its passes, place buffers, share the work."""
