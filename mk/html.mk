# The assembler copies the page's files into this object, so the compiler's list of dependencies lacks them.
$(BUILD)/user/tools/html/assets.o: $(wildcard user/tools/html/page/*)
