from netloupe.cli import main

main(prog_name="netloupe")
