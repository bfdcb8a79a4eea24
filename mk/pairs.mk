# The workload of tests/e2e/test_source_pairs.py once more, with MPI and OpenMP.
WITH_RUNTIMES := $(MPI_BUILT)/mpich/every_source

workloads: $(WITH_RUNTIMES)

$(WITH_RUNTIMES): tests/workloads/every_source.c tests/workloads/workload.h \
		| $(MPI_BUILT)/mpich/$(MPI_FILE_mpich) $(OPENMP_BUILT)/gnu/libgomp.so.1
	mpicc.mpich $(MPI_FLAGS) $(MPI_C_FLAGS) -fopenmp -Wl,-rpath,'$$ORIGIN/../../openmp/gnu' -DWITH_RUNTIMES -o $@ $<
