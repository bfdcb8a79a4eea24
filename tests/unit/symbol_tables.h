/* A cmocka fixture that gives each test an empty symbol table as its state. */
#pragma once

int create_table(void **state);
int free_table(void **state);
