"""The public class and its namespaces, which run on the core."""
