"""From a payload to a program with parameters, and from that to a lowered module."""
