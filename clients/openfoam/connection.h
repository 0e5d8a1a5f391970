// The daemon, as the processes of an OpenFOAM communicator share it. They talk through Pstream, not through
// libkrylovd_mpi, so OpenFOAM's MPI need not be the daemon's.
#ifndef KRYLOVD_FOAM_CONNECTION_H
#define KRYLOVD_FOAM_CONNECTION_H

#include "dictionary.H"

#include <krylovd.h>

namespace krylovd
{

// Ends the run, with the library's message, unless the status is KD_OK.
void check(kd_status status);

class Connection
{
  public:
    // Collective. `controls` may have the entries `server` and `connection`.
    Connection(const Foam::dictionary &controls, Foam::label comm);
    Connection(const Connection &) = delete;
    Connection &operator=(const Connection &) = delete;
    ~Connection() { kd_disconnect(&client_); }

    kd_client *client() const { return client_; }
    Foam::label comm() const { return comm_; }

    // Collective. A name for a kd_member that no other job has.
    std::string new_group() const;

  private:
    kd_client *client_ = nullptr;
    Foam::label comm_;
};

} // namespace krylovd

#endif
