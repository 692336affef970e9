/* The release, such as "1.2.3". Only version.c is compiled with it, so a new one rebuilds nothing else. */
#pragma once

extern const char release_version[];
