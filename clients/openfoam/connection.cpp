#include "connection.h"

#include "Pstream.H"

#include <random>

using namespace Foam;

void krylovd::check(kd_status status)
{
    if (status != KD_OK)
        FatalErrorInFunction << "krylovd: " << kd_last_error() << exit(FatalError);
}

krylovd::Connection::Connection(const dictionary &controls, label comm) : comm_(comm)
{
    string address = controls.getOrDefault<string>("server", "");
    const string options = controls.getOrDefault<string>("connection", "");
    if (UPstream::master(comm)) {
        check(kd_connect(address.empty() ? nullptr : address.c_str(), options.c_str(), &client_));
        address = kd_client_address(client_);
    }
    Pstream::broadcast(address, comm);
    if (!UPstream::master(comm))
        check(kd_connect(address.c_str(), (options + " ranks=0").c_str(), &client_));
}

std::string krylovd::Connection::new_group() const
{
    std::random_device random;
    string name = "openfoam-" + std::to_string(random()) + "-" + std::to_string(random());
    Pstream::broadcast(name, comm_);
    return name;
}
