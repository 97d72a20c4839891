"""The status that ends every plan. Start at `report.report`.

report      puts the status together, and plans its one write
conditions  the conditions, the progress deadline, and what counts as progress
phase       `status.phase` and `status.message`
duration    `status.duration`
deferral    which status writes, and which further plans, can wait
"""
