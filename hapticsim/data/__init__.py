"""Private. Getting data out of logs (export, report, sweep), and users' tables of motion in."""
