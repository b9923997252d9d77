"""What every framework is built from: its interface, plans, eras, and the checks that frameworks share."""
