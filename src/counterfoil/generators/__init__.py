"""The methods that learn and draw twins, behind one contract."""
