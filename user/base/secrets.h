/* Hiding the passwords and tokens of a command line, since an archive is made to be shared. */
#pragma once

/*
 * A copy of a line that is quoted as for a shell, with *** for each value that is plainly a secret. Words
 * that are command lines themselves, as after sh -c, are searched too. Masking twice changes nothing more.
 */
char *secrets_mask(const char *command_line);
