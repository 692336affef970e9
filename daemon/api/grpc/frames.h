/* nghttp2's callbacks, which lead each frame to its stream. Private to daemon/api/grpc. */
#pragma once

#include <nghttp2/nghttp2.h>

/* The session's user data must be its channel. */
void frames_set_callbacks(nghttp2_session_callbacks *callbacks);
