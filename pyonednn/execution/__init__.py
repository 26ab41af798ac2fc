"""What all primitives share: schedules, scratch, arguments, dispatch and the base classes."""
