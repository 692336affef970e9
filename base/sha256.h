/* Nettle's SHA-256, with one way to finish it in Nettle 3 and 4. */
#pragma once

#include <nettle/sha2.h>
#include <nettle/version.h>

static inline void sha256_finish(struct sha256_ctx *hash, uint8_t out_digest[static SHA256_DIGEST_SIZE])
{
#if NETTLE_VERSION_MAJOR >= 4
    sha256_digest(hash, out_digest);
#else
    sha256_digest(hash, SHA256_DIGEST_SIZE, out_digest);
#endif
}
