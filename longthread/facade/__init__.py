"""The library's public class, which the server, the command line and the evaluations all call."""
