"""Kernels over sparse pixels, whose number they learn at run time. None branches on the data."""
