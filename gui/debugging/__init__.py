"""The debugger's panels: breakpoints, what-ifs, problems, the profile, comparison and saved runs."""
