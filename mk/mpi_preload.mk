# The programs of tests/e2e/test_mpi_preload*.py, for Debian's libraries and for those that scripts/setup has put
# under /opt/mpi. Intel MPI comes without headers, and runs the programs of MPICH 4.2.
MATRIX_SOURCES := tests/fixtures/mpi_preload
MATRIX_BUILT := $(BUILD)/fixtures/mpi_preload
MATRIX_KINDS := openmpi mpich $(notdir $(wildcard $(addprefix /opt/mpi/,ompi5 mpich42 mpich5 mvapich))) \
	$(if $(wildcard /opt/mpi/mpich5),abi)
MATRIX_FORTRAN := mpif_h use_mpi use_mpi_f08
MATRIX_FLAGS := -O1 -g -Wl,--enable-new-dtags,--allow-shlib-undefined
MATRIX_C_FLAGS := -D_GNU_SOURCE -Wall -Wextra -Wno-stringop-overflow -pthread
# MPICH 5's modules are of a newer format than Debian's gfortran reads.
MATRIX_FC_mpich5 := $(wildcard /opt/mpi/gfortran15/bin/*-gfortran)

# $(call matrix_compiler,KIND,WRAPPER)
matrix_folder = /opt/mpi/$(subst abi,mpich5,$1)
matrix_compiler = $(if $(filter openmpi mpich,$1),$2.$1,OMPI_CC=gcc OMPI_CXX=g++ OMPI_FC=gfortran MPICH_CC=gcc \
	MPICH_CXX=g++ MPICH_FC=$(or $(MATRIX_FC_$1),gfortran) $(matrix_folder)/bin/$2$(if $(filter abi,$1),_abi) \
	-Wl,-rpath,$(matrix_folder)/lib) $(MATRIX_FLAGS)

define MATRIX_RULES
mpi-preload-fixtures: $(addprefix $(MATRIX_BUILT)/$1/,c cxx kinds everything $(if $(filter-out abi,$1),$(MATRIX_FORTRAN)))

$(MATRIX_BUILT)/$1:
	mkdir -p $$@

$(MATRIX_BUILT)/$1/c: $(MATRIX_SOURCES)/exchange.c | $(MATRIX_BUILT)/$1
	$(call matrix_compiler,$1,mpicc) $(MATRIX_C_FLAGS) -o $$@ $$<

$(MATRIX_BUILT)/$1/cxx: $(MATRIX_SOURCES)/exchange.cc | $(MATRIX_BUILT)/$1
	$(call matrix_compiler,$1,mpicxx) -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX -o $$@ $$<

# Without a module, buffers of different types are warnings that only -w ends.
$(addprefix $(MATRIX_BUILT)/$1/,$(MATRIX_FORTRAN)): $(MATRIX_SOURCES)/exchange.F90 | $(MATRIX_BUILT)/$1
	$(call matrix_compiler,$1,mpifort) -fallow-argument-mismatch -w -D$$(@F) -o $$@ $$<

$(MATRIX_BUILT)/$1/everything: tests/fixtures/mpi/everything.c tests/fixtures/mpi/diary.h | $(MATRIX_BUILT)/$1
	$(call matrix_compiler,$1,mpicc) $(MATRIX_C_FLAGS) -o $$@ $$<

$(MATRIX_BUILT)/$1/%: $(MATRIX_SOURCES)/%.c tests/fixtures/mpi/diary.h | $(MATRIX_BUILT)/$1
	$(call matrix_compiler,$1,mpicc) $(MATRIX_C_FLAGS) -o $$@ $$<

$(MATRIX_BUILT)/$1/%.so: $(MATRIX_SOURCES)/%.c | $(MATRIX_BUILT)/$1
	$(call matrix_compiler,$1,mpicc) $(MATRIX_C_FLAGS) -shared -fPIC -o $$@ $$<
endef
$(foreach kind,$(MATRIX_KINDS),$(eval $(call MATRIX_RULES,$(kind))))

.PHONY: mpi-preload-fixtures
mpi-preload-fixtures: $(foreach kind,openmpi mpich,$(addprefix $(MATRIX_BUILT)/$(kind)/,corners fates tool.so)) \
	$(MATRIX_BUILT)/openmpi/canceller.so

workloads: mpi-preload-fixtures
