"""One folder for each family of primitives: its problem, its stages and its public class."""
