# Binaries of every layout, for the tests and fuzzers of symbols and names.
NAME_SOURCES := tests/fixtures/names
NAMES := $(BUILD)/fixtures/names
FIXTURE_FLAGS := -O2 -g -Wl,--build-id

PROGRAM_LAYOUTS := pie fixed static lld gold now ibt clang dwarf4 lto compressed anonymous other
LAYOUT_pie := gcc -fPIE -pie
LAYOUT_fixed := gcc -fno-PIE -no-pie
LAYOUT_static := gcc -static
LAYOUT_lld := gcc -fuse-ld=lld
LAYOUT_gold := gcc -fuse-ld=gold
LAYOUT_now := gcc -Wl,-z,now
LAYOUT_ibt := gcc -fcf-protection -Wl,-z,ibtplt
LAYOUT_clang := $(CLANG)
LAYOUT_dwarf4 := gcc -gdwarf-4
LAYOUT_lto := gcc -flto
LAYOUT_compressed := gcc -gz
LAYOUT_anonymous := gcc -Wl,--build-id=none
LAYOUT_other := gcc -Douter=other_outer

NAME_FIXTURES := $(addprefix $(NAMES)/,$(PROGRAM_LAYOUTS) split shared-dwarf mini assembly i386 arm64 templates \
	templates-clang solver $(foreach name,pie anonymous assembly,$(name).stripped) other.debug)

.PHONY: name-fixtures
name-fixtures: $(NAME_FIXTURES)

$(addprefix $(BUILD)/tests/unit/test_,elf_symbols naming debug_file): | $(NAME_FIXTURES)
$(NAME_FIXTURES): | $(NAMES)

$(NAMES):
	mkdir -p $@

$(addprefix $(NAMES)/,$(PROGRAM_LAYOUTS)): $(NAMES)/%: $(NAME_SOURCES)/program.c
	$(firstword $(LAYOUT_$*)) $(FIXTURE_FLAGS) $(wordlist 2,9,$(LAYOUT_$*)) -o $@ $<

$(NAMES)/split: $(NAME_SOURCES)/program.c
	cd $(@D) && gcc $(FIXTURE_FLAGS) -gsplit-dwarf -o $(@F) $(abspath $<)

# dwz moves what two files have in common into a third.
$(NAMES)/shared-dwarf: $(NAMES)/pie
	cp $< $@ && cp $< $@.twin
	cd $(@D) && dwz -m $(@F).common $(@F) $(@F).twin

.PRECIOUS: $(NAMES)/%.debug
$(NAMES)/%.debug: $(NAMES)/%
	objcopy --only-keep-debug $< $@

$(NAMES)/%.stripped: $(NAMES)/% $(NAMES)/%.debug
	objcopy --strip-all --add-gnu-debuglink=$<.debug $< $@

$(NAMES)/mini: $(NAMES)/pie $(NAMES)/pie.debug
	objcopy --strip-debug $<.debug $@.symbols
	xz --force $@.symbols
	objcopy --strip-all --add-section .gnu_debugdata=$@.symbols.xz $< $@

$(NAMES)/assembly: $(NAME_SOURCES)/assembly.s $(NAME_SOURCES)/assembly.map
	gcc -shared -nostdlib -Wl,--version-script=$(word 2,$^) -o $@ $<

$(NAMES)/i386: $(NAME_SOURCES)/library.c
	gcc $(FIXTURE_FLAGS) -m32 -fPIC -shared -nostdlib -o $@ $<

$(NAMES)/arm64: $(NAME_SOURCES)/library.c
	$(CLANG) $(FIXTURE_FLAGS) --target=aarch64-linux-gnu -fuse-ld=lld -fPIC -shared -nostdlib -o $@ $<

$(NAMES)/templates: $(NAME_SOURCES)/templates.cc
	g++ $(FIXTURE_FLAGS) -o $@ $<

$(NAMES)/templates-clang: $(NAME_SOURCES)/templates.cc
	$(CLANG) $(FIXTURE_FLAGS) -o $@ $<

$(NAMES)/solver: $(NAME_SOURCES)/solver.f90
	gfortran $(FIXTURE_FLAGS) -J $(@D) -o $@ $<

$(BUILD)/tests/unit/test_unwind: | $(BUILD)/workloads/stack_shapes
