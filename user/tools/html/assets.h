/* The files of page/, as strings in the program. */
#pragma once

extern const char html_body[], html_style[], html_script[];
