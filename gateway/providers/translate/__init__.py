"""The helpers with which an adapter turns a query into a request, and a reply into rows."""
