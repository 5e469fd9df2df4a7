# npu.py
import fusile

fusile.define_module(__name__, "libnpu.so")
