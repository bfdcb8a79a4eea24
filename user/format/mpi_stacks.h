/* Which frames of a stack are the MPI library's. The closing summary and the views share this rule. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NO_MPI_FRAME UINT32_MAX

/* A node of a tree of stacks, in which parents come before their children. */
struct mpi_stack_node {
    uint32_t parent;    /* NO_MPI_FRAME for none */
    const char *binary; /* equal names have one address; empty where it is not known */
    bool is_mpi_function;
};

/* Both are NO_MPI_FRAME outside the library, and in a function of the program that it calls back. */
struct mpi_stack_place {
    uint32_t entry; /* the node where the stack enters the library */
    uint32_t call;  /* the outermost MPI function; none in the library's own threads */
};

/* By node, for g_free. */
struct mpi_stack_place *mpi_stacks_place(const void *tree, uint32_t count,
                                         struct mpi_stack_node (*node_at)(const void *tree, uint32_t index));

/* By the name of its file. */
bool mpi_is_library(const char *binary);
