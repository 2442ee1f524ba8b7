"""The public class, and the core of stores, models and worker that it runs on."""
